"""The gate: tonight's stack and templates against those that were last accepted."""
