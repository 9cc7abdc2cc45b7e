fixed:
  type: oncedb
prompts:
  path:
    hint: the folder of the database
    default: dev.oncedb
  threads:
    hint: 1 or more
    type: int
    default: 4
