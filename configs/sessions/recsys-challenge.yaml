# The RecSys 2015 challenge's question: did this whole session, as logged, buy, and which items?
live: false
