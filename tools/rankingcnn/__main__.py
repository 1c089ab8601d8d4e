from rankingcnn.cli import main

main()
