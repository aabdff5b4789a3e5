"""A LlamaIndex query engine, guarded by changing only its base URL. Its prompt holds the evidence.

groundwire serve --upstream https://api.openai.com/v1
python examples/llamaindex_query.py MODEL [http://localhost:8400/v1]
"""

import sys

from llama_index.core import Document, SummaryIndex
from llama_index.llms.openai_like import OpenAILike

model, base_url = [*sys.argv[1:], "http://localhost:8400/v1"][:2]
llm = OpenAILike(model=model, api_base=base_url, is_chat_model=True, max_tokens=60)
index = SummaryIndex([Document(text="The Ellwick footbridge opened in 1932. It is 210 metres long.")])
print(index.as_query_engine(llm=llm).query("When did the footbridge open?"))
