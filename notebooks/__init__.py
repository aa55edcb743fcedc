"""The built lessons; installed as ``capsules_np._lessons``, for the playground to show."""
