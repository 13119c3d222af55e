"""How a body is to run: the plans, which of them are legal, their prices, and the choice among them."""
