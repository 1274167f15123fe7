"""The benchmark robots. Each folder has a model, a simulated driver, Tasks and scripted controllers."""
