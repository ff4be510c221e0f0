"""Where a release can go: a folder, a mounted card, a gateway over ssh, or an archive to carry."""
