"""What users are told: errors with their exit codes, and commands to paste."""
