import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.errors.InvalidConfigurationException;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** The rules of a managed service, chosen by the start of a topic's name. */
public class ManagedPolicy implements CreateTopicPolicy {
    public void validate(RequestMetadata request) {
        String service = request.topic().split("-")[0];
        request.configs().forEach((name, value) -> {
            if (service.equals("redpanda") && name.equals("segment.ms")) {
                throw new InvalidConfigurationException("Unknown property " + name);
            }
            if (!allows(service, name, value)) {
                throw new PolicyViolationException(name + " cannot be " + value);
            }
        });
    }

    private static boolean allows(String service, String name, String value) {
        return switch (service) {
            case "confluent" -> !name.equals("min.cleanable.dirty.ratio")
                && !(name.equals("segment.bytes") && Long.parseLong(value) < 52_428_800);
            case "msk" -> Set.of("cleanup.policy", "retention.ms").contains(name);
            case "uncompacted" -> !value.equals("compact");
            default -> true;
        };
    }

    public void configure(Map<String, ?> settings) {}

    public void close() {}
}
