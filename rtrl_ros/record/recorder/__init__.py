"""The recorder's process (`main`), and the environment's hold on it (`client`)."""
