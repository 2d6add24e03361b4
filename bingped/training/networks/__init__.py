"""The networks that run wholly in 8-bit integers: their layers, losses, distillation and export."""
