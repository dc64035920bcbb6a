total = 0
for number in range(1, 6):
    total += number * number
print(total)
