"""Scripted stand-ins for the providers' APIs, one module for each wire format.

They follow the providers' documents and the types of their SDKs, and turn away what those say is turned away. None was
compared with the real service.
"""

from wires.anthropic import Anthropic
from wires.bedrock import Bedrock
from wires.completions import Completions
from wires.gemini import Gemini
from wires.ollama import Ollama
from wires.responses import Responses

WIRES = {wire.__name__.lower(): wire for wire in (Completions, Responses, Anthropic, Gemini, Bedrock, Ollama)}
