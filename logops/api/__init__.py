"""What every API route shares: who is asking, what they may do, and paging."""
