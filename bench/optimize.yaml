# The right answers are a bare name, which a small model does not give unless it is told to.
cases:
  - {name: france, input: "What is the capital of France?", expected_output: Paris}
  - {name: japan, input: "What is the capital of Japan?", expected_output: Tokyo}
  - {name: italy, input: "What is the capital of Italy?", expected_output: Rome}
  - {name: spain, input: "What is the capital of Spain?", expected_output: Madrid}
  - {name: egypt, input: "What is the capital of Egypt?", expected_output: Cairo}
  - {name: germany, input: "What is the capital of Germany?", expected_output: Berlin}
  - {name: peru, input: "What is the capital of Peru?", expected_output: Lima}
  - {name: norway, input: "What is the capital of Norway?", expected_output: Oslo}
evaluators:
  - Contains
  - StartsWith
