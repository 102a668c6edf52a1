"""The leaderboard's scores."""
