"""A remote server for hosted links, and an instance's link to one."""
