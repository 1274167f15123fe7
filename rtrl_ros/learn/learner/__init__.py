"""The learner's process (`main`), and the actor's hold on it (`client`)."""
