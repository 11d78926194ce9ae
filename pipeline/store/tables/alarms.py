"""What devices watch, and the alarms that they raise."""
