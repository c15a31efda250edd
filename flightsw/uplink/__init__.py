"""What the ground can change on a unit: settings that last, uploaded files, and the model in force."""
