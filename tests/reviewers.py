"""An isolated reviewer that serves on a thread of the test's process, for the length of a `with` block."""

import threading

from signoff.review.isolation.process import serving


class Reviewer(serving.Reviewer):
    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), name="signoff-reviewer", daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        for session in list(self.sessions.values()):
            session.over.set()
