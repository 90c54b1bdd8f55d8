"""How the apps above learn of events here, since imports only point down."""

from django.dispatch import Signal

# Sent with `evaluation`, inside the transaction that ends it.
evaluation_ended = Signal()
