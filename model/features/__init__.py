"""The feature transform: from raw values to table rows and scaled numbers."""
