"""The programs that hold a module in a child process."""
