"""Python functions and LangChain tools."""
