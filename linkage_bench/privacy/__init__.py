"""How many generated people a curious linkage unit could name, and what each defence costs in links."""
