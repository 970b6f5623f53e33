"""From a prepared table and its targets to a flat tree."""
