"""What stands around a connector under test: a scripted gateway and a scripted agent."""
