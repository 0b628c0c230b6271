"""The local stack. The other files here are for deployment and for users' CI."""
