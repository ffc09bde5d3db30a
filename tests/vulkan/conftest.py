import os

# Kiln reads it when a process first starts Vulkan.
os.environ["KILN_VULKAN_VALIDATION"] = "1"
