"""What each move learns from windows of pilot chains. The moves themselves only step."""
