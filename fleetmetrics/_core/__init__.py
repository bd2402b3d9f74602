"""The classes that users hold, and the plan that each is compiled into."""
