"""What the estimators share. Their parameters stand in the public modules."""
