from tuyere.agent.settings.loader import check_settings, merged, read_settings, read_toml

__all__ = ["check_settings", "merged", "read_settings", "read_toml"]
