# Real chat frontends in a browser, outside CI. Screenshots go to build/frontends.
OPEN_WEBUI_VERSION ?= 0.12.4
OPEN_WEBUI_ENV ?= $(HOME)/.cache/open-webui-$(OPEN_WEBUI_VERSION)

.PHONY: test-open-webui test-agent-chat-ui

test-open-webui: install
	test -d "$(OPEN_WEBUI_ENV)" || $(BIN)/uv venv -q --python $(BIN)/python "$(OPEN_WEBUI_ENV)"
	$(BIN)/uv pip install -q --python "$(OPEN_WEBUI_ENV)" --overrides tests/frontends/without_torch.txt \
	  open-webui==$(OPEN_WEBUI_VERSION)
	OPEN_WEBUI="$$(cd "$(OPEN_WEBUI_ENV)" && pwd)/bin/open-webui" $(BIN)/pytest tests/frontends/open_webui_run.py

test-agent-chat-ui: install
	@test -f "$(AGENT_CHAT_UI)/next.config.mjs" || \
	  { echo "Set AGENT_CHAT_UI to the folder of a clone of langchain-ai/agent-chat-ui." >&2; exit 1; }
	cd "$(AGENT_CHAT_UI)" && { test -d node_modules || npm install --ignore-scripts --no-audit --legacy-peer-deps; }
	cd "$(AGENT_CHAT_UI)" && { test -f .next/BUILD_ID || NEXT_TELEMETRY_DISABLED=1 \
	  NEXT_FONT_GOOGLE_MOCKED_RESPONSES="$(CURDIR)/tests/frontends/no_fonts.cjs" node_modules/.bin/next build --no-lint; }
	AGENT_CHAT_UI="$(AGENT_CHAT_UI)" $(BIN)/pytest tests/frontends/agent_chat_ui_run.py
