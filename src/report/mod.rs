//! A storm as one HTML file.
