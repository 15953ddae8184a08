"""What the proxy keeps of its traffic, and what it does with it.

A request meets `steward`, which asks `roster` for a model and `arms` whether to use it. Afterwards `ledger` records it.
In the background `coach` trains, tries, promotes and withdraws models. `status` reports it all.
"""
