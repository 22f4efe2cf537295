"""What is checked: the fused optimizers, and registrations of other people's."""
