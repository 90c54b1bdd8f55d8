"""The server's side of the built-in worker's protocol, `tasks.worker.protocol`."""
