"""Adaptation methods: tensors in, tensors out. They know nothing of files, Lightning or labels."""

from dance_lightning.methods.base import CacheTrace, Inputs, Method, Output, Settings
from dance_lightning.methods.registry import METHODS, Plan, create_method, resolve

__all__ = ["METHODS", "CacheTrace", "Inputs", "Method", "Output", "Plan", "Settings", "create_method", "resolve"]
