"""How an op will be lowered, as pure functions. Lowering, the other passes and the views all ask here."""
