"""Array types and basic operations on images and range scans."""
