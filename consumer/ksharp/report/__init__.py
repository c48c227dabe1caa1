"""What people read: tables and the status for a terminal, and a model as an HTML page."""
