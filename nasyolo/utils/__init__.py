"""Errors, files, devices and other helpers that know nothing about detectors."""
