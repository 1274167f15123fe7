"""`rtrl train`: actors step robots and send segments to one learner, which sends weights back."""
