"""What a scorecard and a diff share: putting images through every condition at every severity."""
