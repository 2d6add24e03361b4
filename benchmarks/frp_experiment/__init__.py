"""The stages of `benchmarks/frp_paper.py`. docs/frp-paper.md describes the experiment."""
