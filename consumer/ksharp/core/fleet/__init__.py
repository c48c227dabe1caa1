"""What each source of readings, such as a host, is usually like at each hour of the day."""
