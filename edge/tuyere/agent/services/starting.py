from tuyere.agent.services.startup import start_services

__all__ = ["start_services"]
