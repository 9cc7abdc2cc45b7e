"""Files in buckets and on web servers. A service's library is imported when a URL first needs it."""
