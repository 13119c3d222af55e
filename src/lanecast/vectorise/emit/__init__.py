"""Makes the vector code and the loops for a plan that has been chosen."""
