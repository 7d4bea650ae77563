"""A module for each lesson. A check takes an answer, and gives a closing remark or raises `Wrong`."""
