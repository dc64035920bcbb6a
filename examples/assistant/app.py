"""A chat in the terminal, written for OpenAI's API. It knows nothing of swarmlang."""

import sys

from openai import OpenAI

client, messages = OpenAI(), []
for line in sys.stdin:
    messages.append({"role": "user", "content": line.strip()})
    reply = ""
    for chunk in client.chat.completions.create(model="gpt-5.4", messages=messages, stream=True):
        print(piece := chunk.choices[0].delta.content or "", end="", flush=True)
        reply += piece
    print()
    messages.append({"role": "assistant", "content": reply})
