"""What gputool stores: profiles and journals."""
